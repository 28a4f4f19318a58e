"""The paper's two-phase sweep: plan the runs, hand them to workers, watch them."""
