// Elementary functions of each element.

enum Function { EXP, LOG, SQRT, TANH };

KERNEL elementary(const real* x, int64 size, int function, real* out) {
    int64 i = thread_number();
    if (i >= size) return;
    switch (function) {
        case EXP: out[i] = exp(x[i]); break;
        case LOG: out[i] = log(x[i]); break;
        case SQRT: out[i] = sqrt(x[i]); break;
        case TANH: out[i] = tanh(x[i]); break;
    }
}
