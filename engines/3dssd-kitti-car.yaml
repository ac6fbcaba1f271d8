# OpenMMLab's 3DSSD checkpoint for cars, trained on KITTI. It is downloaded on first use.
extends: 3dssd
name: 3dssd-kitti-car
weights:
  url: https://download.openmmlab.com/mmdetection3d/v1.0.0_models/3dssd/3dssd_4x4_kitti-3d-car/3dssd_4x4_kitti-3d-car_20210818_203828-b89c8fc4.pth
  sha256: b89c8fc4
