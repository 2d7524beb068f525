"""Frames as states: a grid of cells, each a group of features. Explanations then point at places in a frame."""

from brink.vision.encoders import Encoder, Pooled, Pretrained
from brink.vision.gallery import Gallery
from brink.vision.pictures import HeatMap, Scenes, heat_map

__all__ = ["Encoder", "Gallery", "HeatMap", "Pooled", "Pretrained", "Scenes", "heat_map"]
