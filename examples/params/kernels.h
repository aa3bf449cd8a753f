/* A small runtime's parametrised convolutions: float32, NCHW, groups == 1, not transposed.
 *
 *   gemm    im2col + GEMM.  Compile time: MR rows, NV vectors.  Run time: KC, NC.  Workspace: one KC x NC panel.
 *   direct  Output channels in the lanes.  Compile time: OB vectors, PX pixels.  Run time: CB.  No workspace.
 *           It takes cout % 8 == 0 || kh == 1.
 */
typedef float v8 __attribute__((vector_size(32), aligned(4)));
#define INLINE static inline __attribute__((always_inline))
#define UP(x, to) (((x) + (to) - 1) / (to) * (to))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
typedef int64_t i64;
typedef struct { i64 a, b; float *packed, *workspace; } plan; /* a and b are the run-time parameters */

/* Packs the weights as [m / block][c * kh * kw][block], padded with zeros. */
static void pack(const convtune_problem *p, float *to, i64 block) {
    const i64 k = p->c * p->kh * p->kw;
    for (i64 m = 0; m < UP(p->m, block); m++)
        for (i64 i = 0; i < k; i++) to[(m / block * k + i) * block + m % block] = m < p->m ? p->weights[m * k + i] : 0;
}

static i64 gemm_workspace(const convtune_problem *p, i64 nv, i64 kc, i64 nc) {
    return 4 * MIN(kc, p->c * p->kh * p->kw) * UP(MIN(nc, p->oh * p->ow), 8 * nv);
}

static void unfold(const convtune_problem *p, float *to, const float *src, i64 k0, i64 kn, i64 j0, i64 jn, i64 width) {
    for (i64 k = 0; k < kn; k++, to += width) {
        const i64 c = (k0 + k) / (p->kh * p->kw), tap = (k0 + k) % (p->kh * p->kw);
        const i64 dy = tap / p->kw * p->dh - p->ph, dx = tap % p->kw * p->dw - p->pw;
        memset(to, 0, 4 * width);
        for (i64 j = 0, oy = j0 / p->ow, ox = j0 % p->ow; j < jn; j += p->ow - ox, oy++, ox = 0) {
            const i64 y = oy * p->sh + dy;
            if (y < 0 || y >= p->h) continue;
            i64 from = ox, end = MIN(p->ow, ox + jn - j);
            while (from < end && from * p->sw + dx < 0) from++;
            while (end > from && (end - 1) * p->sw + dx >= p->w) end--;
            const float *row = src + (c * p->h + y) * p->w;
            if (p->sw == 1 && end > from) memcpy(to + j + from - ox, row + from + dx, 4 * (end - from));
            else for (i64 x = from; x < end; x++) to[j + x - ox] = row[x * p->sw + dx];
        }
    }
}

INLINE void gemm(const convtune_problem *p, float *dst, const float *src, const int MR, const int NV) {
    const plan *s = p->state;
    const i64 K = p->c * p->kh * p->kw, N = p->oh * p->ow;
    for (i64 n = 0; n < p->n; n++, dst += p->m * N, src += p->c * p->h * p->w)
        for (i64 j0 = 0; j0 < N; j0 += s->b)
            for (i64 k0 = 0; k0 < K; k0 += s->a) {
                const i64 jn = MIN(s->b, N - j0), kn = MIN(s->a, K - k0), width = UP(jn, 8 * NV);
                unfold(p, s->workspace, src, k0, kn, j0, jn, width);
                for (i64 m = 0; m < p->m; m += MR)
                    for (i64 j = 0; j < jn; j += 8 * NV) {
                        v8 sum[MR][NV];
                        for (int r = 0; r < MR; r++) for (int v = 0; v < NV; v++) sum[r][v] = (v8){0};
                        const float *a = s->packed + m * K + k0 * MR, *b = s->workspace + j;
                        for (i64 k = 0; k < kn; k++, a += MR, b += width)
                            for (int r = 0; r < MR; r++) for (int v = 0; v < NV; v++) sum[r][v] += a[r] * ((const v8 *)b)[v];
                        float tile[MR][8 * NV];
                        for (int r = 0; r < MR; r++) for (int v = 0; v < NV; v++) ((v8 *)tile[r])[v] = sum[r][v];
                        for (i64 r = 0, count = MIN(8 * NV, jn - j); r < MIN(MR, p->m - m); r++) {
                            float *out = dst + (m + r) * N + j0 + j;
                            if (k0) for (i64 x = 0; x < count; x++) out[x] += tile[r][x];
                            else for (i64 x = 0; x < count; x++) out[x] = tile[r][x] + p->bias[m + r];
                        }
                    }
            }
}

INLINE void direct(const convtune_problem *p, float *dst, const float *src, const int OB, const int PX) {
    static const float zero;
    const plan *s = p->state;
    const i64 taps = p->kh * p->kw, N = p->oh * p->ow, area = p->h * p->w;
    for (i64 n = 0; n < p->n; n++, dst += p->m * N, src += p->c * area)
        for (i64 m = 0; m < p->m; m += 8 * OB)
            for (i64 c0 = 0; c0 < p->c; c0 += s->a)
                for (i64 j = 0, oy = 0, ox = 0, cn = MIN(s->a, p->c - c0); j < N; j += PX) {
                    v8 sum[PX][OB];
                    i64 y0[PX], x0[PX];
                    for (int x = 0; x < PX; x++) {
                        for (int v = 0; v < OB; v++) sum[x][v] = (v8){0};
                        y0[x] = oy * p->sh - p->ph, x0[x] = ox * p->sw - p->pw;
                        if (++ox == p->ow) ox = 0, oy++;
                    }
                    for (i64 ky = 0; ky < p->kh; ky++)
                        for (i64 kx = 0; kx < p->kw; kx++) {
                            const float *in[PX], *w = s->packed + m * p->c * taps + (c0 * taps + ky * p->kw + kx) * 8 * OB;
                            i64 step[PX];
                            for (int x = 0; x < PX; x++) {
                                const i64 yy = y0[x] + ky * p->dh, xx = x0[x] + kx * p->dw;
                                const int inside = yy >= 0 && yy < p->h && xx >= 0 && xx < p->w;
                                in[x] = inside ? src + c0 * area + yy * p->w + xx : &zero, step[x] = inside ? area : 0;
                            }
                            for (i64 c = 0; c < cn; c++, w += taps * 8 * OB)
                                for (int x = 0; x < PX; in[x] += step[x], x++)
                                    for (int v = 0; v < OB; v++) sum[x][v] += *in[x] * ((const v8 *)w)[v];
                        }
                    float tile[PX][8 * OB];
                    for (int x = 0; x < PX; x++) for (int v = 0; v < OB; v++) ((v8 *)tile[x])[v] = sum[x][v];
                    for (i64 r = 0; r < MIN(8 * OB, p->m - m); r++)
                        for (i64 x = 0; x < MIN(PX, N - j); x++) {
                            float *out = dst + (m + r) * N + j + x;
                            *out = tile[x][r] + (c0 ? *out : p->bias[m + r]);
                        }
                }
}
