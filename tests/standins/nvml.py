"""A stand-in for the pynvml module, over made-up GPUs."""

from dataclasses import dataclass, field
from types import SimpleNamespace


class NVMLError(Exception):
    pass


@dataclass
class Card:
    uuid: str
    name: str = "NVIDIA H100"
    use: int | None = 0  # None where NVML doesn't report it, as for MIG
    used_mb: int = 0
    is_exclusive: bool = False
    pids: object = field(default=list)  # a function, asked at each call


class Nvml:
    NVMLError = NVMLError

    def __init__(self, *cards, cuda=13000):
        self.cards, self.cuda = cards, cuda

    def nvmlInit(self):
        pass

    def nvmlSystemGetDriverVersion(self):
        return "580.65"

    def nvmlSystemGetCudaDriverVersion(self):
        return self.cuda

    def nvmlDeviceGetCount(self):
        return sum(card.uuid.startswith("GPU-") for card in self.cards)

    def nvmlDeviceGetHandleByIndex(self, index):
        return self.cards[index]

    def nvmlDeviceGetHandleByUUID(self, uuid):
        for card in self.cards:
            if card.uuid == uuid:
                return card
        raise NVMLError("Not Found")

    def nvmlDeviceGetUUID(self, card):
        return card.uuid

    def nvmlDeviceGetComputeMode(self, card):
        return 3 if card.is_exclusive else 0

    def nvmlDeviceGetName(self, card):
        return card.name

    def nvmlDeviceGetComputeRunningProcesses(self, card):
        return [SimpleNamespace(pid=pid) for pid in card.pids()]

    def nvmlDeviceGetMPSComputeRunningProcesses(self, card):
        raise NVMLError("Not Supported")

    def nvmlDeviceGetMemoryInfo(self, card):
        return SimpleNamespace(used=card.used_mb * 1024 * 1024)

    def nvmlDeviceGetUtilizationRates(self, card):
        if card.use is None:
            raise NVMLError("Not Supported")
        return SimpleNamespace(gpu=card.use)
