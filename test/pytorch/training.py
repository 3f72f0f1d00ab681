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


def train(name, options, state, batches, cycle_peak):
    model = SmallNet().double()
    model.load_state_dict(state)
    optimizer = getattr(torch.optim, name)(model.parameters(), **{snake_case(k): v for k, v in options.items()})
    schedule = cycle_peak and torch.optim.lr_scheduler.OneCycleLR(optimizer, cycle_peak, 21)
    losses = []
    for images, labels in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        if schedule:
            schedule.step()
        losses.append(loss.item())
    return {"losses": losses, "state": model.state_dict()}


def rates(name, args, options, group_rates, metrics):
    optimizer = torch.optim.SGD([{"params": [torch.zeros(1)], "lr": lr} for lr in group_rates])
    schedule = make_schedule(optimizer, name, args, {snake_case(k): v for k, v in options.items()})
    for metric in metrics:
        yield [group["lr"] for group in optimizer.param_groups]
        optimizer.step()
        schedule.step(*([metric] if name == "ReduceLROnPlateau" else []))


def make_schedule(optimizer, name, args, keywords):
    """A cosine's `warmupSteps` is a LinearLR, and then a cosine over the steps that are left."""
    schedules = torch.optim.lr_scheduler
    warmup = keywords.pop("warmup_steps", 0)
    if warmup == 0:
        return getattr(schedules, name)(optimizer, *args, **keywords)
    rise = schedules.LinearLR(optimizer, start_factor=1 / warmup, total_iters=warmup - 1)
    fall = getattr(schedules, name)(optimizer, args[0] - warmup, **keywords)
    return schedules.SequentialLR(optimizer, [rise, fall], [warmup])


def run_schedules(schedules, group_rates, metrics):
    return [list(rates(*schedule, group_rates, metrics)) for schedule in schedules]
