site_name: scotopic
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides: [guide-night.md, guide-denoise.md, guide-cameras.md, guide-compare.md]
  - Topics:
      - data.md
      - splits.md
      - training.md
      - denoising.md
      - corruptions.md
      - evaluation.md
      - prediction.md
      - python.md
  - What to expect: [results.md, limits.md]
  - Reference: [reference/commands.md, reference/api.md, reference/defaults.md, reference/formats.md]
  - Research:
      - research/papers.md
      - research/methods.md
      - research/sharpdro.md
      - research/regimes.md
      - research/critic.md
      - research/theory.md
      - research/diagnosis.md
      - research/fast-network.md
