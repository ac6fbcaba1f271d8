# The default segmenter: PointNet++ sized for a whole scan at 10 Hz on a CPU. Non-commercial weights: docs/models.md.
extends: pointnet2
name: pointnet2-lite
weights: pointnet2-lite.safetensors
input:
  points: 16384
  features: [intensity, height, elevation, range, roughness]
  max_range: 120
  voxel: 0.3
  ground_voxel: 0.35
network:
  kind: pointnet2
  local_frames: true
  norm_after_pooling: true
  stages:
    - {samplers: [{count: 4096}], groups: [{radius: 0.9, neighbours: 24, widths: [32, 32]}]}
    - {samplers: [{count: 1024}], groups: [{radius: 2.2, neighbours: 32, widths: [48, 64]}]}
    - {samplers: [{count: 256}], groups: [{radius: 5.0, neighbours: 32, widths: [64, 96]}]}
    - {samplers: [{count: 64}], groups: [{radius: 12.0, neighbours: 16, widths: [96, 128]}]}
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
  batch: 6
  steps: 4500
  share: 0.25
  simulated: 0.12
  augmentation:
    paste: {Car: 2, Pedestrian: 2, Cyclist: 1}
    paste_anywhere: true
    turn: 0
    scale: 0.12
    shift: 1.5
    tilt: 1.5
    jitter: 0.01
    fewer_beams: 0.2
    other_intensity: 0.3
    no_intensity: 0.15
