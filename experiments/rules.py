"""Rules for own-rule.toml. thetagrid compiles them, so they can use numbers, loops, math and numpy."""


def interval_information(item, test):
    """Information averaged over one standard error on either side of the estimate."""
    return (item.information(test.theta - test.se) + item.information(test.theta + test.se)) / 2
