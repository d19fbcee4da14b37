# What `make device-bundle` builds against, and what the bundle expects of a machine.
channels:
  - conda-forge
dependencies:
  - python=3.12.*
  - pip
  - pip:
      - torch==2.11.*
      - jax==0.10.*
      - optax
