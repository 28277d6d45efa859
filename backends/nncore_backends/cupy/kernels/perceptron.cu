// The perceptron's learning rule. One block takes one unit through all the examples.

KERNEL perceptron_pass(real* weight, real* bias, int64 features, const real* examples, int64 rows,
                       const int64* targets, const real* rates, const int64* order, int64 count, int learns_bias,
                       int64* mistakes, Fault* fault) {
    int64 unit = blockIdx.x, wrong = 0;
    real shift = bias[unit];
    weight += unit * features;
    for (int64 i = 0; i < count; i++) {
        int64 row = order[i];
        if (!in_range(row, rows, fault)) continue;
        const real* x = examples + row * features;
        int should_fire = targets[row * gridDim.x + unit] != 0;
        real rate = rates[row], sum = 0;
        EACH_COLUMN(j, features) sum += weight[j] * x[j];
        int error = should_fire - (block_sum(sum) + shift > 0);
        if (!error) continue;
        EACH_COLUMN(j, features) weight[j] += error * rate * x[j];
        if (learns_bias) shift += error * rate;
        wrong++;
    }
    __syncthreads();
    if (threadIdx.x == 0) bias[unit] = shift, mistakes[unit] = wrong;
}
