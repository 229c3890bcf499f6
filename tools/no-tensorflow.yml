# For the tests that batches of NumPy, PyTorch and JAX need no TensorFlow.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pytorch-cpu
  - jax
  - keras 3.*
  - botocore
  - datasketches
  - numba
  - platformdirs
  - pyarrow
  - python-isal
  - sqlglot
  - tqdm
  - pytest
  - pytest-timeout
  - moto
  - flask
  - flask-cors
