/* A thread sums the squares of one point of an NHWC image. */
KERNEL_HEAD {
    if (GLOBAL_X < p.points) {
        float energy = 0.0f;
        for (uint at = GLOBAL_X * p.channels; at < (GLOBAL_X + 1) * p.channels; at++) {
            energy += load_images(at) * load_images(at);
        }
        store_energies(GLOBAL_X, energy);
    }
}
