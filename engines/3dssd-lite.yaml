# The default detector: 3DSSD sized for the whole circle at 10 Hz on a CPU. Non-commercial weights: docs/models.md.
name: 3dssd-lite
weights: 3dssd-lite.safetensors
classes:
  - {name: Car, colour: [100, 150, 245], group: vehicle, label: car}
  - {name: Pedestrian, colour: [255, 60, 60], group: person, label: person}
  - {name: Cyclist, colour: [255, 80, 200], group: person, label: bicyclist}
input:
  points: 18432
  features: [intensity, elevation, range]
  max_range: 75
  elevation: [-1, 3.2]
  voxel: 0.16
  ground_voxel: 1.0
network:
  kind: 3dssd
  local_frames: true
  norm_after_pooling: true
  stages:
    - samplers: [{count: 4608}]
      groups: [{radius: 0.65, neighbours: 16, widths: [16, 32]}]
    - samplers: [{count: 2304}]
      groups: [{radius: 1.6, neighbours: 16, widths: [48, 64]}]
      merge: 64
    - samplers: [{method: score, count: 448}]
      groups: [{radius: 3.2, neighbours: 24, widths: [64, 128]}]
  vote: [96]
  vote_range: [3, 3, 2]
  candidates:
    - {level: 2, radius: 3.0, neighbours: 24, widths: [96, 128]}
    - {level: candidates, radius: 1.2, neighbours: 8, widths: [64, 64]}
  head: [192, 128]
  refinement:
    groups:
      - {radius: 2.8, neighbours: 64, widths: [32, 32, 64]}
      - {radius: 0.9, neighbours: 20, widths: [32, 32]}
    head: [192, 128]
boxes:
  score_threshold: 0.6
  nms_overlap: 0.05
  nms_across_classes: true
  nms_turned: true
  limit: 200
  average_within: 0.5
recipe:
  optimiser: muon
  learning_rate: 0.005
  weight_decay: 0.03
  schedule: cosine
  gradient_norm: 10
  batch: 4
  steps: 40000
  share: 0.25
  simulated: 0.14
  aliases: {Van: Car, Person_sitting: Pedestrian}
  losses:
    beta: 0.1
    score: overlap
    margin: 0.4
    weights: {centerness: 6, refined_score: 12, foreground: 3, corner: 0.05, dir_class: 0.4, dir_res: 0.5, refined_box: 2}
  augmentation:
    paste: {Car: 12, Pedestrian: 5, Cyclist: 2}
    paste_anywhere: true
    decoys: 10
    turn: 0
    scale: 0.05
    shift: 0.5
    tilt: 1
    jitter: 0.005
    fewer_beams: 0.2
    other_intensity: 0.25
    no_intensity: 0.15
