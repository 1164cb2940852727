"""The cost of training other libraries' models through the adapters."""

from benchmarks.races.adapting import CASES


class Adapter:
    params = (tuple(CASES),)
    param_names = ("case",)

    def setup(self, case):
        self.job = CASES[case]()[0]
        self.job.run()

    def time_train(self, case):
        self.job.run()

    def peakmem_train(self, case):
        self.job.run()
