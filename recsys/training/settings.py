"""Setting types of the trainer. This module does not import torch."""

from typing import Annotated

from pydantic import Field

DeviceName = Annotated[
    str, Field(pattern=r"^(cpu|mps|cuda(:\d+)?)$", description="Where torch runs: cpu, cuda, cuda:N or mps.")
]
