site_name: scotopic
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - night.md
  - Data: [data.md, pictures.md, manifests.md, annotations.md, corruptions.md, sensor.md]
  - Training: [commands.md, defaults.md, methods.md, fast.md, denoise.md, restore.md, critic.md, speed.md, ranks.md]
  - Using a model: [audit.md, diagnose.md, deploy.md]
  - Research: [compare.md, results.md, paper-benchmark.md, theory.md, corruption-benchmarks.md]
  - Python: [python.md, own-loop.md, reference.md]
  - contributing.md
