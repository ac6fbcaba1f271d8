# The default segmenter: PointNet++ sized for a whole scan at 10 Hz on a CPU. Non-commercial weights: docs/models.md.
extends: pointnet2
name: pointnet2-lite
weights: pointnet2-lite.safetensors
input:
  points: 16384
  features: [intensity, height, elevation, roughness, range]
  max_range: 120
  voxel: 0.3
  ground_voxel: 0.25
  thin: far
network:
  kind: pointnet2
  local_frames: true
  vertical_gain: 5
  norm_after_pooling: true
  stages:
    - {samplers: [{count: 5120}], groups: [{radius: 0.75, neighbours: 16, widths: [32, 48]}]}
    - {samplers: [{count: 1280}], groups: [{radius: 1.8, neighbours: 24, widths: [64, 96]}]}
    - {samplers: [{count: 320}], groups: [{radius: 4.0, neighbours: 24, widths: [96, 128]}]}
    - {samplers: [{count: 80}], groups: [{radius: 10.0, neighbours: 16, widths: [128, 160]}]}
  propagation: [[128], [96], [64], [32]]
  context:
    - {radius: 7.0, neighbours: 16, widths: [96, 128]}
    - {radius: 3.0, neighbours: 16, widths: [64, 96]}
    - {radius: 1.2, neighbours: 12, widths: [32, 64]}
    - {radius: 0.45, neighbours: 6, widths: [16, 32]}
  input_skip: true
  head: [48]
  dropout: 0
recipe:
  optimiser: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: cosine
  gradient_norm: 5
  batch: 3
  steps: 24000
  second_round: 0.4
  share: 0.4
  simulated: 0.15
  losses: {density: 0.5, weights: {overlap: 2}}
  augmentation:
    paste: {Car: 2, Pedestrian: 1, Cyclist: 1}
    paste_anywhere: true
    roadsides: 0.5
    transplants: 4
    hills: 2
    turn: 0
    scale: 0.12
    shift: 2
    tilt: 1
    jitter: 0.005
    fewer_beams: 0.2
    other_intensity: 0.3
    no_intensity: 0.15
