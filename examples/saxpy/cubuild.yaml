name: saxpy

artifacts:
  saxpy:
    kind: executable
    sources: saxpy.cu

tests:
  smoke:
    run: saxpy
    expect: {stdout: PASS}
