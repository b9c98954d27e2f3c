name: convolution

artifacts:
  convolution:
    kind: executable
    sources: convolution.cpp
    uses: cudnn

requires:
  cudnn: ">=8"

tests:
  smoke:
    run: convolution
    expect: {stdout: PASS}
