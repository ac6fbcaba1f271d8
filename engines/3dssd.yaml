# 3DSSD at its published size and with its published recipe. It has no weights: train it, or give a checkpoint.
name: 3dssd
classes:
  - {name: Car, colour: [100, 150, 245], group: vehicle, label: car}
input:
  points: 16384
  features: [intensity]
  sensor_height: 1.73
  max_range: 70
  elevation: [-3.3, 4.7]
  voxel: 0.02
  ground_voxel: 0.02
  field_of_view: 90
  views: 6
network:
  kind: 3dssd
  bias: true
  norm_eps: 0.001
  stages:
    - samplers: [{count: 4096}]
      groups:
        - {radius: 0.2, neighbours: 32, widths: [16, 16, 32]}
        - {min_radius: 0.2, radius: 0.4, neighbours: 32, widths: [16, 16, 32]}
        - {min_radius: 0.4, radius: 0.8, neighbours: 64, widths: [32, 32, 64]}
      merge: 64
    - samplers: [{method: feature, count: 512}, {count: 512}]
      groups:
        - {radius: 0.4, neighbours: 32, widths: [64, 64, 128]}
        - {min_radius: 0.4, radius: 0.8, neighbours: 32, widths: [64, 64, 128]}
        - {min_radius: 0.8, radius: 1.6, neighbours: 64, widths: [64, 96, 128]}
      merge: 128
    - samplers: [{method: feature, count: 256, stop: 512}, {count: 256, start: 512}]
      groups:
        - {radius: 1.6, neighbours: 32, widths: [128, 128, 256]}
        - {min_radius: 1.6, radius: 3.2, neighbours: 32, widths: [128, 192, 256]}
        - {min_radius: 3.2, radius: 4.8, neighbours: 32, widths: [128, 256, 256]}
      merge: 256
  vote: [128]
  candidates:
    - {radius: 4.8, neighbours: 16, widths: [256, 256, 512]}
    - {radius: 6.4, neighbours: 32, widths: [256, 512, 1024]}
  head: [512, 128]
  branch: [128]
recipe:
  augmentation: {paste: {Car: 15}, object_shift: 1.0, object_turn: 60}
