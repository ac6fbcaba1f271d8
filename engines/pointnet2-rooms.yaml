# PointNet++ as mmdetection3d trains it, on room-sized blocks with colour. Its checkpoints load as this.
extends: pointnet2
name: pointnet2-rooms
input:
  points: 4096
  features: [other, other, other, other, other, other]
  max_range: 10
  voxel: 0.01
  ground_voxel: 0.01
network:
  kind: pointnet2
  stages:
    - {samplers: [{count: 1024}], groups: [{radius: 0.1, neighbours: 32, widths: [32, 32, 64]}]}
    - {samplers: [{count: 256}], groups: [{radius: 0.2, neighbours: 32, widths: [64, 64, 128]}]}
    - {samplers: [{count: 64}], groups: [{radius: 0.4, neighbours: 32, widths: [128, 128, 256]}]}
    - {samplers: [{count: 16}], groups: [{radius: 0.8, neighbours: 32, widths: [256, 256, 512]}]}
  propagation: [[256, 256], [256, 256], [256, 128], [128, 128, 128]]
  head: [128]
