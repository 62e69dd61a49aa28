"""The plain capsule network behind the detector contract, for tests and benchmarks to compare with."""

import plain_capsule_net as plain
from torch import nn

import ssal_nb as ssal


class PlainDetector(ssal.VideoCapsuleNet):
    "The same tensors, computed layer by layer."

    def forward(self, clips, hints=None):
        keep = None if hints is None or not hints["classes"].any(1).all() else hints["classes"]
        tensors = self.state_dict(keep_vars=True)
        return ssal.Detection(*plain.forward(tensors, clips.transpose(1, 2).contiguous(), self.training, keep))


def with_random_weights(kind: type[nn.Module], classes=24):
    network = kind(classes)
    network.load_state_dict(plain.random_checkpoint(classes))
    return network
