"""The training methods, for `scotopic.Step`. Each file holds one method's mathematics."""

from scotopic.methods.erm import ERM
from scotopic.methods.groupdro import GroupDRO
from scotopic.methods.sam import SAM
from scotopic.methods.sharpdro import SharpDRO
from scotopic.methods.sharpdro_agnostic import SharpDROAgnostic

__all__ = ["ERM", "SAM", "GroupDRO", "SharpDRO", "SharpDROAgnostic"]
