name: matmul

artifacts:
  matmul:
    kind: executable
    sources: matmul.cpp
    uses: cublas

tests:
  smoke:
    run: matmul
    expect: {stdout: PASS}
