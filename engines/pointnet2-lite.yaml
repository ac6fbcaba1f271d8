# The default segmenter: PointNet++ sized for a whole scan at 10 Hz on a CPU. Non-commercial weights: docs/models.md.
extends: pointnet2
name: pointnet2-lite
weights: pointnet2-lite.safetensors
input:
  points: 16384
  features: [intensity, height, elevation, roughness]
  max_range: 120
  voxel: 0.3
  ground_voxel: 0.25
network:
  kind: pointnet2
  local_frames: true
  vertical_gain: 5
  norm_after_pooling: true
  stages:
    - {samplers: [{count: 6144}], groups: [{radius: 0.7, neighbours: 16, widths: [32, 32]}]}
    - {samplers: [{count: 1536}], groups: [{radius: 1.7, neighbours: 24, widths: [48, 64]}]}
    - {samplers: [{count: 384}], groups: [{radius: 4.0, neighbours: 24, widths: [64, 96]}]}
    - {samplers: [{count: 96}], groups: [{radius: 10.0, neighbours: 16, widths: [96, 128]}]}
  propagation: [[96], [96], [64, 48], [48, 32]]
  input_skip: true
  head: []
  dropout: 0
recipe:
  optimiser: muon
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: cosine
  gradient_norm: 5
  batch: 5
  steps: 6000
  share: 0.25
  simulated: 0.15
  losses: {weights: {overlap: 2}}
  augmentation:
    paste: {Car: 2, Pedestrian: 1, Cyclist: 1}
    paste_anywhere: true
    turn: 0
    scale: 0.12
    shift: 2.5
    tilt: 0.7
    jitter: 0.005
    fewer_beams: 0.2
    other_intensity: 0.3
    no_intensity: 0.15
