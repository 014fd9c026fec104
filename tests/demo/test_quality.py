from otelvoice._demo.quality import comparable, error_rate


def test_error_rates():
    assert error_rate([("kitten", "sitting"), ("abcd", "abcd")]) == 0.3
    assert comparable("Dr. Kim: $1,025 on the 3rd") == comparable(
        "doctor kim 1025 dollars on the three"
    )
