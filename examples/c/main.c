/* Runs a model of one input and one output on each case in input.bin, and writes output.bin. */

#include <stdio.h>

#include "model.h"

PELLET_ALIGNED static uint8_t ram[MODEL_RAM_BYTES];
static pellet_model model;

static pellet_status run_cases(FILE *inputs, FILE *outputs) {
    pellet_port in, out;
    void *input;
    const void *output;
    pellet_status status = pellet_load(&model, &model_blob, ram, sizeof ram);
    if (status == PELLET_OK) status = pellet_get_port(&model, PELLET_INPUT, 0, &in);
    if (status == PELLET_OK) status = pellet_get_port(&model, PELLET_OUTPUT, 0, &out);
    while (status == PELLET_OK) {
        status = pellet_input_buffer(&model, 0, in.dtype, &input);
        if (status != PELLET_OK || fread(input, in.bytes, 1, inputs) != 1) break;
        status = pellet_run(&model, NULL, 0);
        if (status == PELLET_OK) status = pellet_output_buffer(&model, 0, out.dtype, &output);
        if (status == PELLET_OK) fwrite(output, out.bytes, 1, outputs);
    }
    return status;
}

int main(void) {
    FILE *inputs = fopen("input.bin", "rb");
    FILE *outputs = inputs ? fopen("output.bin", "wb") : NULL;
    if (!outputs) {
        perror(inputs ? "output.bin" : "input.bin");
        return 1;
    }
    pellet_status status = run_cases(inputs, outputs);
    puts(pellet_status_text(status));
    fclose(inputs);
    return fclose(outputs) != 0 || status != PELLET_OK;
}
