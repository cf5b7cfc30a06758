- id: kernelabi-check
  name: kernelabi check
  description: Check Python against the native code that it calls.
  entry: kernelabi check
  language: python
  # A header edit can break any file, so the whole project is checked. The cache makes that quick.
  pass_filenames: false
  files: (\.(c|cc|cpp|cxx|cu|cuh|hip|h|hh|hpp|hxx|inl|ptx|py)|pyproject\.toml|kernelabi\.lock)$
