"""COO, which is only a way in and out."""

from dataclasses import dataclass

from dsparse.kernels.compressed import Shape
from dsparse.kernels.devices import Array, Device, device_of


@dataclass(frozen=True, eq=False)
class Triplets:
    """Entries in any order, counted from 0, which may repeat.

    Values of the shape (n, r, c) are whole blocks, at distinct block rows and block columns.
    """

    values: Array
    rows: Array
    columns: Array
    shape: Shape

    @property
    def device(self) -> Device:
        return device_of(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.rows.nbytes + self.columns.nbytes

    def take(self, which: Array | slice) -> Triplets:
        return Triplets(self.values[which], self.rows[which], self.columns[which], self.shape)
