site_name: scotopic
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides: [guide-night.md, guide-denoise.md, guide-compare.md]
  - Dark frames: [night.md, unlabelled.md]
  - Data: [data.md, pictures.md, manifests.md, annotations.md, corruptions.md, sensor.md]
  - Training: [commands.md, defaults.md, methods.md, fast.md, critic.md, speed.md, ranks.md]
  - Denoising: [denoise-movies.md, denoise-pictures.md, denoise.md, restore.md]
  - Using a model: [trust.md, review.md, deploy.md, cameras.md, audit.md, diagnose.md]
  - Research: [compare.md, results.md, paper-benchmark.md, theory.md, corruption-benchmarks.md]
  - Python: [python.md, own-loop.md, reference.md]
  - contributing.md
