"""Which vectors a kernel model uses: training rows picked by the program, or learned ones."""
