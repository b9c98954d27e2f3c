name: particles
version: 1.0.0

artifacts:
  forces:                 # device functions that the program's kernel calls
    kind: static
    sources: forces/*.cu
    include: forces
    rdc: true
  scene:                  # plain C
    kind: shared
    sources: scene/*.c
    include: scene
  particles:
    kind: executable
    sources: app/*.cu
    defines: {STEPS: 1000}
    uses: [forces, scene]
    data: data/*.txt

tests:
  smoke:
    run: [particles, data/orbits.txt]
    expect: {stdout: PASS}
