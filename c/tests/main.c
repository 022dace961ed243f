// Tests the installed library. `run` builds this with sanitizers, and starts it in an empty folder.
#include "expect.h"

trw_rules *standard;

int main(void) {
    EXPECT(strcmp(trw_version(), TRW_VERSION) == 0);
    trw_source source = {.kind = TRW_SOURCE_KIND_STANDARD};
    OK(trw_rules_load(&source, 1, &standard));
    test_arguments();
    test_graphs();
    test_loans();
    test_optimizer();
    test_threads();
    trw_rules_free(standard);
    puts("the C tests passed");
    return 0;
}
