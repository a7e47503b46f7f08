from xraybow import load_dataset


def test_both_xs_come_first_and_count_from_one(build, labels_of):
    truth = "   1.0000000e+00   2.1e+01   6.0e+01   1.1e+01   5.0e+01\n2 1 21 50 21 50 30 1 30\n"
    images = [f"Baggages/B0046/B0046_000{k}" for k in (1, 2, 3)]
    data = load_dataset(build(images, {"Baggages/B0046/ground_truth.txt": truth}), split=False)
    expected = [[("threat", (20, 10, 60, 50))], [("threat", (0, 20, 50, 30))], []]
    assert list(labels_of(data).values()) == expected
