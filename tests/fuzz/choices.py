class Choices:
    """Reads a fuzzer's input as a series of decisions. Past its end, each is the first option."""

    def __init__(self, data):
        self._data, self._position = data, 0

    @property
    def more(self):
        return self._position < len(self._data)

    def take(self, size):
        self._position += size
        return self._data[self._position - size : self._position]

    def below(self, limit):
        return int.from_bytes(self.take((limit.bit_length() + 7) // 8), "big") % limit

    def pick(self, options):
        return options[self.below(len(options))]

    def some_bytes(self):
        return self.take(self.below(40))

    def pieces(self, data):
        """`data`, as a network might deliver it."""
        position = 0
        while position < len(data):
            size = self.pick([len(data), 1, 3, 7, 33, 100]) + len(data) // 64
            yield data[position : position + size]
            position += size
