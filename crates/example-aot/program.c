// What program.clif stands for. `leaf` is in one unit, and the rest in another.
int putchar(int);

struct point { long x, y; };

long leaf(struct point *p, long n) {
    long product = p->x * n;
    putchar(product);
    return product + p->y;
}

static long middle(long n) {
    struct point p = { n + 10, n + 1 };
    long a = leaf(&p, 6);
    long b = leaf(&p, 7);
    return a + b;
}

int main(int argc) {
    return middle(argc) != 147;
}
