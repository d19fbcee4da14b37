# Gradient boosting, for `make bench-accuracy`.
channels:
  - conda-forge
dependencies:
  - python=3.12.*
  - pip
  - pip:
      - catboost
      - lightgbm
      - pandas
      - scikit-learn
