import numpy as np
from threadpoolctl import threadpool_limits

from skinns_cli.pricing.fourier import CHAIN
from skinns_cli.pricing.quadrature import _tabulate


def test_the_tables_do_not_depend_on_the_threads_of_their_first_caller():
    tables = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            tables.append(_tabulate.__wrapped__(CHAIN)[1])
    assert np.array_equal(*tables)
