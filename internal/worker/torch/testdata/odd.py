"""Models that convolve in unusual ways."""

import os

import torch
from torch import nn
from torch.nn import functional


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        print("a model may print")
        self.same = nn.Conv2d(3, 8, (2, 4), padding="same")
        self.reflect = nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect", groups=2)
        self.up = nn.ConvTranspose2d(8, 4, 3, stride=2, padding=1, output_padding=1, groups=2)
        self.audio = nn.Conv1d(2, 6, 5, stride=2, padding=4, dilation=2)
        self.video = nn.Conv3d(1, 1, 1)
        self.unused = nn.Conv2d(1, 1, 1)

    def forward(self, image, sound):
        x = self.up(self.reflect(self.reflect(self.same(image))))
        self.video(functional.conv2d(x, weight=torch.ones(5, 4, 1, 1), stride=2)[:, None])
        return self.audio(sound)


def number():
    return 7


def dies():
    print("last words", flush=True)
    os._exit(3)
