project:
  type: website
  output-dir: _docs

format:
  html:
    css: styles.css
    toc: true
    html-math-method: mathml  # MathJax and themed fonts would come from CDNs
    grid:
      sidebar-width: 240px
      body-width: 900px
      margin-width: 200px

website:
  title: ssal_nb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - section: Tutorials
        contents:
          - tutorials/quick_start.ipynb
          - tutorials/tour.ipynb
          - tutorials/radius_and_noise.ipynb
          - tutorials/own_script.ipynb
          - tutorials/own_parts.ipynb
      - differences.ipynb
      - results.ipynb
      - section: Explorers
        contents:
          - explore/attention.ipynb
          - explore/noises.ipynb
          - explore/pool.ipynb
          - explore/augmentation.ipynb
          - explore/history.ipynb
          - explore/subjects.ipynb
          - explore/frame.ipynb
      - section: The method
        contents:
          - ops/temporal.ipynb
          - ops/attention.ipynb
          - ops/noise.ipynb
          - ops/views.ipynb
          - ops/losses.ipynb
          - ops/checks.ipynb
          - semi/methods.ipynb
          - semi/training.ipynb
          - semi/checkpoints.ipynb
          - active/strategies.ipynb
      - section: Runs
        contents:
          - runs/run.ipynb
          - runs/settings.ipynb
          - runs/rounds.ipynb
          - runs/parts.ipynb
          - runs/folder.ipynb
          - runs/displays.ipynb
          - runs/demo.ipynb
          - cli.ipynb
      - section: Models
        contents:
          - models/contract.ipynb
          - models/light.ipynb
          - models/person.ipynb
          - models/prediction.ipynb
          - models/linking.ipynb
      - section: Metrics
        contents:
          - metrics/precision.ipynb
          - metrics/hits.ipynb
          - metrics/report.ipynb
      - section: Data
        contents:
          - data/video.ipynb
          - data/masks.ipynb
          - data/tubes.ipynb
          - data/dataset.ipynb
          - data/budgets.ipynb
          - data/cache.ipynb
          - data/clips.ipynb
          - data/figures.ipynb
          - data/scenes.ipynb
      - section: Formats
        contents:
          - formats/layouts.ipynb
          - formats/tubefile.ipynb
          - formats/jhmdb.ipynb
          - formats/demo.ipynb
      - section: Plots
        contents: plots/*.ipynb
      - section: Foundations
        contents: core/*.ipynb
