- id: imgcompat
  name: imgcompat
  description: Checks that the repository's Dockerfiles, Compose files and manifests name images that its hosts run
  entry: imgcompat check --quiet
  language: system
  pass_filenames: false
  files: (?i)(dockerfile|containerfile|\.ya?ml$|\.json$|\.env$|imgcompat\.toml$)
