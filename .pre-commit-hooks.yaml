- id: fleet-validate
  name: fleet validate
  description: Check fleet.yaml and the files that it references. Starts nothing, and needs no repositories.
  language: python
  language_version: python3.15
  entry: fleet validate
  args: [--file, fleet.yaml]
  # Deleting a brief breaks the fleet file without touching it.
  always_run: true
  pass_filenames: false
