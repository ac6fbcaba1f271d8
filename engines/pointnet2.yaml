# PointNet++ with its published layers, and radii and point counts for a street. It has no weights: train it.
name: pointnet2
classes:
  - {name: car, colour: [100, 150, 245], group: vehicle}
  - {name: bicycle, colour: [100, 230, 245], group: vehicle}
  - {name: motorcycle, colour: [60, 110, 200], group: vehicle}
  - {name: truck, colour: [130, 90, 230], group: vehicle}
  - {name: other-vehicle, colour: [70, 70, 250], group: vehicle}
  - {name: person, colour: [255, 60, 60], group: person}
  - {name: bicyclist, colour: [255, 80, 200], group: person}
  - {name: motorcyclist, colour: [190, 50, 110], group: person}
  - {name: road, colour: [125, 115, 150], group: ground}
  - {name: parking, colour: [190, 150, 200], group: ground}
  - {name: sidewalk, colour: [185, 175, 165], group: ground}
  - {name: other-ground, colour: [150, 100, 100], group: ground}
  - {name: building, colour: [250, 195, 70], group: structure}
  - {name: fence, colour: [245, 130, 60], group: structure}
  - {name: vegetation, colour: [40, 165, 70], group: vegetation}
  - {name: trunk, colour: [145, 90, 40], group: vegetation}
  - {name: terrain, colour: [160, 205, 110], group: ground}
  - {name: pole, colour: [255, 240, 160], group: other}
  - {name: traffic-sign, colour: [255, 255, 255], group: other}
input:
  points: 16384
  features: [intensity, height]
  max_range: 120
  voxel: 0.25
  ground_voxel: 0.25
network:
  kind: pointnet2
  stages:
    - {samplers: [{count: 4096}], groups: [{radius: 1.0, neighbours: 32, widths: [32, 32, 64]}]}
    - {samplers: [{count: 1024}], groups: [{radius: 2.0, neighbours: 32, widths: [64, 64, 128]}]}
    - {samplers: [{count: 256}], groups: [{radius: 4.0, neighbours: 32, widths: [128, 128, 256]}]}
    - {samplers: [{count: 64}], groups: [{radius: 8.0, neighbours: 32, widths: [256, 256, 512]}]}
  propagation: [[256, 256], [256, 256], [256, 128], [128, 128, 128]]
  weighting: squared_distance
  head: [128]
recipe:
  learning_rate: 0.001
  weight_decay: 0.01
  schedule: cosine
  epochs: 50
  augmentation: {turn: 180, scale: 0.05, jitter: 0.01}
