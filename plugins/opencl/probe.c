/* miai-opencl-probe lists the devices for backend `auto`. */
#include "gpu/probe.h"
#include "opencl/opencl.h"

int main(void) {
    return gpu_probe(opencl_list_devices);
}
