"""Modules of make_data.py for signals, detectors and quantized recurrent layers."""

import torch
from torch import Tensor, fft, nn
from torch.nn import functional
from torchvision import ops


class Spectra(nn.Module):
    def forward(self, x, image):
        window = torch.hann_window(12)
        spectrum = torch.stft(x, 16, 4, 12, window, return_complex=True)
        whole = torch.stft(x[0], 10, normalized=True, onesided=False, center=False, return_complex=True)
        masked = spectrum * torch.sigmoid(spectrum.abs()) / (spectrum.conj() + 7)
        bins = fft.rfft(x, 32, norm="ortho")
        turned = torch.polar(bins.abs(), bins.angle() * 2) + torch.exp(x[:, :17] * 1j) * (2 - 3j)
        plane = fft.fftshift(fft.fft2(image))
        return (
            torch.view_as_real(spectrum.transpose(1, 2)[:, 1:]),
            whole.imag,
            torch.istft(masked, 16, 4, 12, window),
            torch.istft(spectrum, 16, 4, 12, window, normalized=True, length=47),
            torch.istft(whole, 10, onesided=False, center=False, return_complex=True).real,
            fft.irfft(turned),
            fft.irfft(torch.cat([bins, turned], 0).mean(0), 21, norm="forward"),
            fft.ifft2(fft.ifftshift(plane) * image).real,
            fft.irfftn(fft.rfftn(image, [3, 6], [0, 2]), dim=[0, 2]),
            fft.ifftn(torch.complex(image, image.flip(0)), norm="ortho").imag,
            fft.hfft(torch.view_as_complex(image[..., :2].contiguous())),
            fft.ihfft(x).imag * 1,
            fft.fftfreq(6, 0.5)
            + fft.rfftfreq(10)
            + torch.hamming_window(6, False)
            + torch.blackman_window(6),
        )


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.deformed = ops.DeformConv2d(8, 4, (3, 2), stride=(2, 1), padding=(1, 0), groups=2)
        self.offsets = nn.Conv2d(8, 36, (3, 2), stride=(2, 1), padding=(1, 0))

    def forward(self, x, boxes, scores):
        regions = torch.cat([(scores > 0.5).float().unsqueeze(1), boxes], 1)
        offsets = self.offsets(x) * 3
        return (
            ops.nms(boxes, scores, 0.1),
            ops.batched_nms(boxes, scores, (scores * 9).long() % 2, 0.05),
            ops.roi_align(x, regions, (2, 3), 0.5),
            ops.roi_align(x, regions, (3, 2), 0.5, 2, True),
            ops.roi_pool(x, regions, (2, 3), 0.5),
            ops.roi_pool(x, regions, (1, 1), 1.0),
            ops.ps_roi_align(x, regions, 2, 0.5, 2),
            ops.ps_roi_pool(x, regions, 2, 0.5),
            self.deformed(x, offsets[:, :24], offsets[:, 24:].sigmoid()),
            self.deformed(x, offsets[:, :12]),
        )


class Scatters(nn.Module):
    def forward(self, x, places):
        plane = x[0, 0]
        patches = functional.unfold(x, (2, 3), (2, 1), (1, 0), (1, 2))
        values, inverse, counts = torch.unique(places, return_inverse=True, return_counts=True)
        return (
            patches,
            functional.fold(patches, (5, 6), (2, 3), (2, 1), (1, 0), (1, 2)),
            values + counts,
            inverse,
            torch.unique(places % 2, dim=1),
            torch.unique_consecutive(places[0]),
            torch.where(plane > 0)[1],
            plane.index_add(1, places[0], x[1, 0], alpha=2),
            plane.scatter_reduce(0, places, x[1, 1], "amax", include_self=False),
            plane.scatter_reduce(0, places, x[1, 1], "mean", include_self=False),
            plane.scatter_reduce(1, places, x[1, 1], "prod"),
        )


class TakesLists(nn.Module):
    def forward(self, items: list[Tensor], bias):
        return [item + items[1].sum(0) * bias for item in items]


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 4, 2, bidirectional=True)
        self.gru = nn.GRU(6, 4, batch_first=True)
        self.lstm_cell, self.gru_cell, self.rnn_cell = nn.LSTMCell(6, 4), nn.GRUCell(6, 4), nn.RNNCell(6, 4)

    def forward(self, x):
        y, (hidden, memory) = self.lstm(x)
        state = self.gru_cell(x[1], self.rnn_cell(x[0], hidden[0]))
        return y, memory, self.gru(x)[0], self.lstm_cell(x[2], (state, memory[0]))[0]
