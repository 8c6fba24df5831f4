"""The two windy gridworlds that Aravind et al. keep out of learning.

pycal evaluate out models/windy_unseen.py --goal r3c7
"""

import windy_gridworld


def build():
    return windy_gridworld.build(windy_gridworld.UNSEEN)
