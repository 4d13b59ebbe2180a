#include "guard/account.h"

#include <math.h>

#define SAVINGS_S 4.0
#define MESSAGES_PER_S 5000.0

void allowance_spend(Allowance *allowance, double seconds, double now_s) {
    allowance->paid_until_s = fmax(allowance->paid_until_s, now_s - SAVINGS_S) + seconds;
}

double allowance_wait_s(const Allowance *allowance, double now_s) {
    return fmax(allowance->paid_until_s - now_s, 0);
}

bool account_takes_message(Account *account, double now_s) {
    if (!account->is_exempt && allowance_wait_s(&account->messages, now_s) > 0)
        return false;
    allowance_spend(&account->messages, 1 / MESSAGES_PER_S, now_s);
    return true;
}
