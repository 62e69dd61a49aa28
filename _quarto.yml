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
          - tutorials/own_videos.ipynb
          - tutorials/tour.ipynb
          - tutorials/radius_and_noise.ipynb
          - tutorials/own_script.ipynb
          - tutorials/own_parts.ipynb
          - tutorials/video_labels.ipynb
      - differences.ipynb
      - results.ipynb
      - section: Explorers
        contents:
          - explore/attention.ipynb
          - explore/noises.ipynb
          - explore/pool.ipynb
          - explore/augmentation.ipynb
          - explore/history.ipynb
          - explore/hints.ipynb
          - explore/subjects.ipynb
          - explore/frame.ipynb
      - section: Labelling
        contents:
          - explore/labeller.ipynb
          - formats/exchange.ipynb
          - formats/cvat.ipynb
          - formats/labelstudio.ipynb
          - formats/tasks.ipynb
          - explore/desk.ipynb
          - explore/keyframes.ipynb
          - explore/reel.ipynb
          - runs/drafts.ipynb
      - section: The method
        contents:
          - ops/temporal.ipynb
          - ops/attention.ipynb
          - ops/noise.ipynb
          - ops/views.ipynb
          - ops/losses.ipynb
          - ops/checks.ipynb
          - semi/methods.ipynb
          - semi/recipes.ipynb
          - semi/learner.ipynb
          - semi/training.ipynb
          - semi/checkpoints.ipynb
          - semi/probe.ipynb
          - active/strategies.ipynb
          - active/diverse.ipynb
          - active/doubt.ipynb
      - section: Runs
        contents:
          - runs/run.ipynb
          - runs/settings.ipynb
          - runs/presets.ipynb
          - runs/labelling.ipynb
          - runs/status.ipynb
          - runs/rounds.ipynb
          - runs/parts.ipynb
          - runs/detectors.ipynb
          - runs/outputs.ipynb
          - runs/displays.ipynb
          - runs/demo.ipynb
      - section: Inside a run
        contents:
          - runs/folder.ipynb
          - runs/catalogue.ipynb
          - runs/labels.ipynb
          - runs/picks.ipynb
          - runs/journal.ipynb
          - runs/selection.ipynb
          - runs/fitting.ipynb
          - runs/evaluation.ipynb
          - runs/guards.ipynb
          - runs/destination.ipynb
      - section: Commands
        contents:
          - cli.ipynb
          - commands/workflow.ipynb
          - commands/benchmarks.ipynb
          - commands/video_labels.ipynb
          - commands/arguments.ipynb
      - section: Models
        contents:
          - models/contract.ipynb
          - models/transformer.ipynb
          - ops/motion.ipynb
          - models/descriptions.ipynb
          - models/light.ipynb
          - models/layers.ipynb
          - models/encoders.ipynb
          - models/person.ipynb
          - models/prediction.ipynb
          - models/actors.ipynb
          - models/linking.ipynb
      - section: The capsule network
        contents:
          - models/capsule.ipynb
          - models/i3d.ipynb
          - models/primary.ipynb
          - models/routing.ipynb
          - models/head.ipynb
          - models/weights.ipynb
      - section: The paper's experiments
        contents:
          - runs/reproduction.ipynb
          - runs/tables.ipynb
          - semi/baselines.ipynb
          - semi/stable.ipynb
          - active/rivals.ipynb
          - runs/findings.ipynb
          - metrics/gains.ipynb
          - runs/sharing.ipynb
      - section: From video labels alone
        contents:
          - runs/weak_start.ipynb
          - weak/pseudo.ipynb
          - weak/people.ipynb
          - runs/guesses.ipynb
      - section: Localising with cues
        contents:
          - runs/mettes.ipynb
          - weak/paper.ipynb
          - weak/flow.ipynb
          - weak/descriptors.ipynb
          - weak/trajectories.ipynb
          - weak/proposals.ipynb
          - weak/apt.ipynb
          - weak/supplied.ipynb
          - weak/fisher.ipynb
          - weak/heat.ipynb
          - weak/looks.ipynb
          - weak/cues.ipynb
          - weak/overlaps.ipynb
          - weak/fusion.ipynb
          - weak/mil.ipynb
          - weak/bags.ipynb
          - weak/localiser.ipynb
          - weak/animals.ipynb
          - runs/cue_studies.ipynb
          - runs/cue_tables.ipynb
          - weak/stages.ipynb
          - weak/extra.ipynb
      - section: Object segmentation
        contents:
          - runs/segmentation.ipynb
          - models/seq2seq.ipynb
          - models/following.ipynb
          - data/segments.ipynb
          - metrics/regions.ipynb
      - section: Metrics
        contents:
          - metrics/precision.ipynb
          - metrics/hits.ipynb
          - metrics/report.ipynb
          - metrics/auc.ipynb
      - section: Data
        contents:
          - data/video.ipynb
          - data/facts.ipynb
          - data/marks.ipynb
          - data/decoding.ipynb
          - data/frames.ipynb
          - data/timing.ipynb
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
          - formats/folder.ipynb
          - formats/classes.ipynb
          - formats/search.ipynb
          - formats/demo.ipynb
      - section: Public data sets
        contents:
          - formats/jhmdb.ipynb
          - formats/ucf101.ipynb
          - formats/act.ipynb
          - formats/ucfsports.ipynb
          - formats/a2d.ipynb
          - formats/davis.ipynb
          - formats/youtubevos.ipynb
          - formats/objects.ipynb
          - formats/downloads.ipynb
          - formats/pickles.ipynb
      - section: Plots
        contents: plots/*.ipynb
      - section: Foundations
        contents: core/*.ipynb
