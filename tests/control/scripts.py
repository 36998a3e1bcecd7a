"""The TorchScript modules of make_data.py."""

import torch
from torch import Tensor, nn


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.Sequential(nn.Linear(3, 3), nn.Tanh())

    def forward(self, x):
        hidden = torch.zeros(3)
        rises = 0
        for step in range(x.size(0)):
            hidden = self.cells(hidden + x[step])
            if bool(x[step].sum() > 0):
                rises += 1
        return hidden, hidden * rises


class Halving(nn.Module):
    def forward(self, x, most: int):
        turns = 0
        while bool(x.abs().max() > 1e-3):
            x = x * 0.99
            turns += 1
            if turns == most:
                break
        return x, torch.ones(1) * turns


class WritesInPlace(nn.Module):
    def forward(self, x):
        total = torch.zeros(3)
        alias = total
        rows = []
        for step in range(x.size(0)):
            total.add_(x[step])
            rows.append(total * 2)
        return alias, torch.stack(rows)


class FillsRows(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(3, 2)

    def forward(self, x):
        whole = torch.zeros(x.size(0), 4)
        right = whole[:, 2:]
        state = (torch.zeros(1, 2), torch.zeros(1, 2))
        total = torch.zeros(1, 2)
        for step in range(x.size(0)):
            state = self.cell(x[step].unsqueeze(0), state)
            right[step] = state[0][0]
            total += state[1]
        return whole, total


class AppendsSome(nn.Module):
    def forward(self, x):
        rising, positive, numbers = [x[0]], [], []
        for step in range(x.size(0)):
            row = x[step]
            if bool(row[1] > row[0]):
                rising.append(row)
            positive.append(row[row > 0].unsqueeze(0))
            for column in range(2):
                numbers.append(row[column].long())
        return torch.stack(rising, -1), torch.cat(positive, 1), torch.stack(numbers)


class Chooses(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))
        self.wide = nn.Linear(3, 100)

    def forward(self, x):
        total = torch.zeros(3)
        if bool(self.wide(x).sum().isnan()):
            raise ValueError("not a number")
        if bool(x.mean() > 0):
            y, size = x, 2
            total += 1
        elif bool(x.mean() < -1) and bool(x[0, 0] < 9):
            y, size = torch.cat([x, self.layers[0](x)]), 3
        else:
            y, size = self.layers[1](x).relu_(), 1
        return y.sum(0) * size, y, total


class ReturnsEarly(nn.Module):
    def forward(self, x):
        total = torch.zeros(3)
        for step in range(x.size(0)):
            total = total + x[step]
            if bool(total.abs().max() > 6):
                return total * step
        return -total


class Decodes(nn.Module):
    """Its tokens grow from turn to turn, until there are enough or the last is an end."""

    def __init__(self):
        super().__init__()
        self.encode, self.embed, self.choose = nn.Linear(3, 8), nn.Embedding(9, 8), nn.Linear(8, 9)
        self.choose.bias.data[0] -= 1.5

    def forward(self, x):
        memory = self.encode(x) * 4
        tokens = torch.ones(1, dtype=torch.long)
        while tokens.size(0) < 30 and bool(tokens[-1] != 0):
            state = self.embed(tokens).mean(0) + self.embed(tokens[-1]) + memory.mean(0)
            tokens = torch.cat([tokens, self.choose(state).argmax(0, keepdim=True)])
        return tokens


class Chunks(nn.Module):
    def forward(self, x):
        parts = []
        for start in range(0, x.size(0), 4):
            parts.append(x[start : start + 4].cumsum(0))
        return torch.cat(parts)


class SharesMemory(nn.Module):
    """Each row of the list is the one tensor, so no sub-program may gather them."""

    def forward(self, x):
        total = torch.zeros(3)
        rows = []
        for step in range(x.size(0)):
            rows.append(total.add_(x[step]))
        return torch.stack(rows)


class Streams(nn.Module):
    seen: Tensor | None
    recent: list[Tensor]

    def __init__(self):
        super().__init__()
        self.register_buffer("sums", torch.ones(2, 3))
        self.seen, self.recent, self.calls, self.level, self.is_late = None, [], 0, 1.0, False

    def forward(self, x):
        self.sums[self.calls % 2] += x.sum(0)
        seen = self.seen
        seen = x if seen is None else torch.cat([seen, x])
        self.seen = seen
        self.recent.append(x.mean(0))
        if len(self.recent) > 2:
            self.recent.pop(0)
        self.calls += 1
        if self.calls > 3:
            self.is_late = True
        self.level = self.level * 0.5 + float(x[0, 0])
        return self.sums * self.level, -seen if self.is_late else seen, torch.stack(self.recent)


class StreamsInLoop(nn.Module):
    def __init__(self):
        super().__init__()
        self.last, self.resets = torch.zeros(3), 0

    def step(self, row):
        if bool(self.last.sum() > 2):
            self.last = torch.zeros(3)
            self.resets += 1
        self.last = self.last + row
        return self.last * self.resets

    def forward(self, x):
        return torch.stack([self.step(x[i]) for i in range(x.size(0))])
