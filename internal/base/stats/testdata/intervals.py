"""For each pair on stdin: the first sample's 95% interval, and Welch's for the difference."""

import json
import sys

from scipy import stats

bounds = [
    [
        *stats.ttest_1samp(a, 0).confidence_interval(0.95),
        *stats.ttest_ind(a, b, equal_var=False).confidence_interval(0.95),
    ]
    for a, b in json.load(sys.stdin)
]
json.dump(bounds, sys.stdout)
