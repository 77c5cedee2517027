"""Split a folder of photos, and read augmented training batches and plain validation ones.

Usage: python examples/train_on_photos.py FOLDER
"""

import sys

import streamds as ds
from streamds import vision

to_input = [vision.Normalize([124, 116, 104], [58, 57, 57]), vision.HWC2CHW()]
augment = [vision.Decode(), vision.RandomResizedCrop(224), vision.RandomHorizontalFlip()]
centre = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]

ds.config.set_seed(0)
photos = ds.ImageFolderDataset(sys.argv[1])
training, validation = photos.split([0.8, 0.2])
training = training.map(augment + to_input, "image").batch(32)
validation = validation.map(centre + to_input, "image").batch(32)

for epoch in range(2):
    trained = sum(len(labels) for _images, labels in training)
    validated = sum(len(labels) for _images, labels in validation)
    print(f"epoch {epoch}: {trained} training and {validated} validation photos")
