import torch
import torch.nn.functional as F
from ops import snake_case
from torch import nn


class SmallNet(nn.Module):
    """The twin of the network in test/support."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(8)
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        return self.head(F.max_pool2d(self.norm(self.conv(x)).relu(), 2).mean((2, 3)))


def train(name, options, state, batches):
    model = SmallNet().double()
    model.load_state_dict(state)
    optimizer = getattr(torch.optim, name)(model.parameters(), **{snake_case(k): v for k, v in options.items()})
    losses = []
    for images, labels in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.item())
    return {"losses": losses, "state": model.state_dict()}


def rates(name, args, options, metrics):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    keywords = {snake_case(k): v for k, v in options.items()}
    schedule = getattr(torch.optim.lr_scheduler, name)(optimizer, *args, **keywords)
    for metric in metrics:
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        schedule.step(*([metric] if name == "ReduceLROnPlateau" else []))


def run_schedules(schedules, metrics):
    return [list(rates(*schedule, metrics)) for schedule in schedules]
