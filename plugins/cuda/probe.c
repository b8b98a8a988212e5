/* miai-cuda-probe lists the devices for backend `auto`. */
#include "gpu/probe.h"
#include "cuda/devices.h"

int main(void) {
    return gpu_probe(cuda_list_devices);
}
