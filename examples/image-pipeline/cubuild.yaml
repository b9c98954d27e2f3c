name: image-pipeline
version: 1.0.0

artifacts:
  edges:
    kind: static
    sources: [src/*.cu, src/*.cpp]
    include: include
    std: c++14
  image-pipeline:
    kind: executable
    sources: app/*.cpp
    std: c++14
    uses: edges

tests:
  smoke:
    run: [image-pipeline, --size, 256]
    expect: {stdout: PASS}
